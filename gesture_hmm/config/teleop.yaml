# Units are meters, radians and seconds.
limits:
  linear: 0.3
  angular: 0.8
  linear_acceleration: 0.5
  angular_acceleration: 1.5
  gripper: 0.08

# An action sets the `linear` and `angular` velocity, until the next command or for `seconds`.
# Alternatively, it calls a std_srvs/Trigger service, as in `jump: {service: dock}`.
actions:
  walk: {linear: 0.15}
  run: {linear: 0.3}
  damage: {linear: -0.1, seconds: 2}
  hit: {angular: -0.8, seconds: 2}
  winpose: {angular: 0.8, seconds: 2}
  jump: {linear: 0.3, seconds: 1}
  ko: {linear: 0}
