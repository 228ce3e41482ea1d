//! Runs PyTorch models exactly as torch.export.save wrote them.
