"""Learners, the calibrator that turns their scores into risks, and the runner that trains them."""
