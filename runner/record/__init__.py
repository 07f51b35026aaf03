"""`record`: run an agent once for real, and write the recording and the experiment file that plays it back."""
