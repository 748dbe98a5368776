"""For the tests that need a GPU. They must not import Ray, which a GPU machine may lack."""

import pytest
import torch

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
