"""8 bits, for both backends: the integers, how they are chosen, and when they are used."""
