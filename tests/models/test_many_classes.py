"""Each value has counts for each class, so the caps shrink as classes come."""

import pytest

from nbstream import InputError, NaiveBayes, StreamingNB


@pytest.mark.parametrize("kind", [StreamingNB, NaiveBayes])
def test_new_labels_with_new_keys_keep_the_promise_of_memory(kind):
    model = kind(max_values=50_000)  # A tenth of the default, so a tenth of 256 MB.
    for label in range(300):
        model.learn_one({f"key {label} {at}": at for at in range(20)}, label)
    assert len(model.to_bytes()) < 25.6e6
    assert len(model.classes) == 300


def test_a_record_too_wide_for_that_many_classes_is_refused_before_any_learning():
    model, wide = StreamingNB(max_values=2000), dict.fromkeys(range(60), "value")
    with pytest.raises(InputError, match=r"60 features.*max_values"):
        model.learn_many([wide] * 100, range(100))
    assert (model.records, model.classes) == (0, [])
