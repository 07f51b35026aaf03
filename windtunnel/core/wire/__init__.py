"""The one path that every attempt at a call takes, whether our own loop or an outside agent made it.

link or proxy -> forwarding (the faults) -> upstream -> connections
                     |
                   Flow -> codec (what the reply means) -> the trial's record
"""
