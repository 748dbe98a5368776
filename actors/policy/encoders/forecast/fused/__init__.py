"""The forecasts in compiled code. forecast/plain.py defines what they compute."""
