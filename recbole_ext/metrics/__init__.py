"""The metrics. Each is one function of `Lists`, and each file here is found by the registry."""
