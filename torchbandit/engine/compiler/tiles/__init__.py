"""Small steps, unrolled: each lane of a vector, or each thread of a GPU, takes one run."""
