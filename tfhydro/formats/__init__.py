"""Tables, logs and XYZ files, in and out. Nothing here needs TensorFlow."""
