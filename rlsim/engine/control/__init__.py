"""What controllers add to the engine: each acts alone, and so makes its own stream."""
