"""What drives the compiled kernel for a model: growing its arrays, and its maintenance."""
