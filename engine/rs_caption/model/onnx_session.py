"""How every ONNX Runtime session here is set up."""

import onnxruntime as ort

ERRORS_ONLY = 3


def session_options() -> ort.SessionOptions:
    """One thread a call: a chip on each core is faster than all cores on each chip, and repeatable."""
    ort.disable_telemetry_events()
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = ERRORS_ONLY
    return options
