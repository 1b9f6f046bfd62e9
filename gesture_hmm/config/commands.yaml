# Maps each gesture to a command. An unlisted gesture is still published, but has no command.
# `on` arms a robot and `off` stops it, so a map with `on` must also have `off`.
open_palm: on
circle: walk
triangle: run
rectangle: jump
swipe_up: winpose
letter_b: ko
letter_m: damage
swipe_right: hit
fist: off

# Maps each hand sign to a command.
signs:
  palm: on
  one: walk
  peace: run
  three: jump
  like: winpose
  dislike: ko
  rock: damage
  call: hit
  stop: off
  fist: off
