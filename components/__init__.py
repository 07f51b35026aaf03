"""What config instantiates: architectures, planners, models, protocols and checks, and the scenario that they serve."""

from os.path import realpath

# A checkout imports this folder through a link, and tracebacks should name the files as git does.
__path__ = [realpath(folder) for folder in __path__]
