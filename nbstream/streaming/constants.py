"""Every tuned number of the streaming model, each with its reason. Times count records learnt."""

import numpy as np

# Counting

# For the tables LASTING, LASTING_RESIDUALS, RECENT and RECENT_RESIDUALS. The first fades only so
# that float32 counts keep growing. The second bounds how long a lasting change takes to win.
HALF_LIVES = np.array([250_000, 30_000, 200, 200])
# Past this many records of one class in a row, the lasting tables fade this much more slowly.
# Otherwise a long sorted file would forget its first class.
LONG_RUN, SLOWDOWN_IN_A_RUN = 1000, 32
# A run is no chance once mixed order would have put this many other records in it.
SURPRISING_RUN = 8
SMOOTHING = 1.5  # Pseudo-records for each value, spread evenly over the classes.
# This much of the sample is shared equally, so that a rare class has enough rows to learn from.
SHARED_EQUALLY = 0.25

# Weights

# The tables nearly agree, so together they start with less than the textbook's weight of 1.
HEAD_START = (0.45, 0.4, 0.0, 0.0, 1.0, 0.0, 0.5, 0.5)
# A variance of 0 fixes a weight, which is how the population head ignores all that is recent.
POPULATION_VARIANCE = (0.1, 0.1, 0.0, 0.0, 0.1, 0.0, 0.3, 0.3)
RECENT_VARIANCE = (0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.3, 0.3)
# Neither head is the better on most streams. A table's raw evidence is large, so moves less.
PROMPT_BLEND_START = (0.5, 0.5, 0.5, 0.5, 0.0, 0.0, 0.0, 0.0)
BLEND_VARIANCE = (0.1, 0.1, 0.1, 0.1, 0.003, 0.003, 0.003, 0.1)
# The variance that each step adds, so that weights never stop adapting. The prompt blend's is
# larger, as it must turn to the recent head within a few records of a drift.
PROCESS_NOISE, PROMPT_PROCESS_NOISE = 1e-6, 5e-5
OFFSET_RATE, SLOPE_RATE, BIAS_RATE = 0.2, 0.5, 0.1  # AdaGrad's; a third as much does no better.
# The part of the gradient that all columns share is mostly left to the tables' weights, or copies
# of one column would each take the whole step.
COMMON_GRADIENT_REMOVED = 0.85
SQUARES_KEPT = 0.9995  # AdaGrad's sums fade too, or a long stream would stop adapting.
# For speed, after this many records with no drift the recent head follows a falling share of them.
SETTLING_AGE, LEAST_SHARE_FOLLOWED = 8000, 1 / 16
# While the latest labels take this much off the log-loss, neighbouring records are not independent.
# The recent head then follows every record, and the population head learns from none as it comes.
WORTHWHILE_GAIN, GAIN_MEMORY = 0.02, 2000
# A label given under this share of an even chance is too rare to sample, so it always takes a step.
SURPRISE = 0.2

# Replay

# Replays for each record. They cost twice as much as learning it, and help less as the model ages.
MOST_REPLAYS, REPLAY_AGE, LEAST_REPLAYS = 3.0, 4000, 1 / 64
MIXED_REPLAY_AGE = 2000  # In mixed order the population head also learns from each new record.
MOST_REPLAYS_AT_ONCE = 16  # Bounds the time that one record takes.
# Easy rows teach little, so a row's chance of a replay is its residual times 3, and at least 0.3.
CHANCE_BY_RESIDUAL, LEAST_CHANCE = 3.0, 0.3

# Late answers

# With more answers than this between labels, nearly all are too stale to gain from the latest.
LONGEST_GAP = 64
# The late answer's three experts start with these weights: the population head, the
# recent head, and a blend fitted to late answers. Their losses are known only a delay later, and on
# most streams the recent head is the one to trust until then.
EXPERT_PRIORS = (0.2, 0.7, 0.1)
# An expert's weight falls exponentially with its real log-loss on about the last thousand answers.
# One confident mistake must not decide it.
EXPERT_RATE, EXPERT_LOSS_KEPT, EXPERT_WORST_LOSS = 0.05, 0.999, 4.0

# Drift

WORST_LOSS = 3.0  # A few confident mistakes are not yet a drift.
CUSUM_SLACK, CUSUM_ALARM = 0.25, 8.0  # Low, since ADWIN has the last word.
# Labels that change class under this share as often as mixed ones would explain a rise in loss.
GROUPED = 0.5
RECENT_KEPT_ON_DRIFT = 0.25  # Only the recent tables fade, so a false alarm costs little.
# A burst of bad labels looks like a drift, so no feature is dropped until one has lasted this long.
LASTING_DRIFT = 128
# A change that has lasted this long makes the population head outdated, if on the records since
# then it does worse than the prior, and is this many times as wrong as prompt answers are.
LASTING_CHANGE, OUTDATED = 256, 2.0
SUSPICIOUS_GAIN = 0.08  # With less from the latest labels than this, that is not worth checking.
# Its residuals then fade to this share. The counts stay, in case the old world returns.
RESIDUALS_KEPT_ON_CHANGE = 0.05
# If it has not after this many records, the old counts fade to this share of the sample's.
SETTLED_CHANGE, COUNTS_KEPT_ON_CHANGE = 2000, 0.02
