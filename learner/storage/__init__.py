"""What is kept on disk: runs, leagues, pools and datasets."""
