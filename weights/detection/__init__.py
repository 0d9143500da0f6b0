"""What stands behind the filter: a HOG pedestrian detector and a stereo matcher."""
