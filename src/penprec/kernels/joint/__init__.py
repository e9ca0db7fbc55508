"""The kernels of joint estimation, which only its users compile."""
