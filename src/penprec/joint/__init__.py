"""Joint estimation of several groups' precision matrices, under a group or a fused penalty."""
