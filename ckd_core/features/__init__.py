"""What a model may know about each patient at the index date."""
