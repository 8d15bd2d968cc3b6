"""Count tables, weights, and the kernel that runs each record through them."""
