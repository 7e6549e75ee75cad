"""All use of PyAV."""
