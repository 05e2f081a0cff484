"""Every feature as a job whose size is one number, through each interface that offers it."""
