# Each folder lists its sources. The programs are linked here, side by side, so that they find
# each other in the build directory as they do once installed.
