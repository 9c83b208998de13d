# Name the digit in an image of 8 x 8 pixels.
_target_: torchbandit.envs.Digits
