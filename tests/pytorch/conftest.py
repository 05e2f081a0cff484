"""Set-up for the PyTorch tests."""

import torch

# Its threads spin, which is slow beside the other test processes.
torch.set_num_threads(1)
