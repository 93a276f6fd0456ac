"""The networks in torch: trained here, run on GPUs, and exported to ONNX for the CPU."""
