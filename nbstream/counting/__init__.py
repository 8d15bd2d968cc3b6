"""What both kinds of model are built from: count tables, eviction and the scorecard."""
