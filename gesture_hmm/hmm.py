"""The hidden Markov model: an idle state, and a left-to-right chain of states per gesture."""

import numpy as np

from vv_core.jit import njit

IDLE_STATE = 0
STATES_PER_GESTURE = 6
FINAL_PHASE = STATES_PER_GESTURE - 1  # The chain's last state: the time just after the gesture.
FINAL_STATES = slice(STATES_PER_GESTURE, None, STATES_PER_GESTURE)  # One per gesture.

STAY_LOG_PROBABILITY = np.log(0.6)
ADVANCE_LOG_PROBABILITY = np.log(0.3)
SKIP_LOG_PROBABILITY = np.log(0.1)  # Advance by two states.
ENTER_LOG_PROBABILITY = np.log(0.1)  # From the idle state to a chain's first state.
ABORT_LOG_PROBABILITY = -8.0  # From any state to the idle state.
# Emissions are clipped, so that no single time step decides the path.
MIN_LOG_LIKELIHOOD = -4.0
MAX_LOG_LIKELIHOOD = 5.0


def get_state_index(gesture_index: int, phase: np.ndarray | int) -> np.ndarray | int:
    """Return the HMM state of a gesture's `phase`, which is from 0 to FINAL_PHASE."""
    return 1 + gesture_index * STATES_PER_GESTURE + phase


def get_phase_probabilities(log_posteriors: np.ndarray) -> np.ndarray:
    """Convert (S,) log posteriors to (G, STATES_PER_GESTURE) probabilities, without idle."""
    return np.exp(log_posteriors[1:]).reshape(-1, STATES_PER_GESTURE)


@njit("f8[::1](f4[::1])", cache=True)
def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Convert (S,) float32 logits to (S,) float64 log probabilities."""
    shifted = logits.astype(np.float64) - logits.max()
    return shifted - np.log(np.exp(shifted).sum())


class ViterbiDecoder:
    """Online Viterbi decoding.

    Attributes:
        scores: (S,) log score of the best path into each state, relative to the best of all.
        start_times: (S,) time at which each of those paths left the idle state, in seconds.
    """

    def __init__(self, priors: np.ndarray) -> None:
        """Start in the idle state. `priors` is each state's (S,) frequency in the training data."""
        self._log_priors = np.log(priors)
        self.scores = np.empty(len(priors))
        self.start_times = np.zeros(len(priors))
        self.reset()

    def reset(self) -> None:
        """Return to the idle state."""
        self.scores[:] = -np.inf
        self.scores[IDLE_STATE] = 0

    def decode_step(self, log_posteriors: np.ndarray, time: float) -> int:
        """Advance by one time step.

        Args:
            log_posteriors: (S,) log probability of each state, from the emission model.
            time: The step's time, in seconds.

        Returns:
            The state in which the best path ends.
        """
        return _update_paths(self.scores, self.start_times, log_posteriors - self._log_priors, time)


@njit("i8(f8[::1], f8[::1], f8[::1], f8)", cache=True)
def _update_paths(
    scores: np.ndarray, start_times: np.ndarray, log_likelihoods: np.ndarray, time: float
) -> int:
    """Apply the Viterbi recursion to `scores` and `start_times`, and return the best state."""
    idle_score = scores[IDLE_STATE]
    scores[IDLE_STATE] = max(idle_score, scores.max() + ABORT_LOG_PROBABILITY)
    for state in range(len(scores) - 1, 0, -1):  # Descending order allows the update in place.
        phase = (state - 1) % STATES_PER_GESTURE
        scores[state] += STAY_LOG_PROBABILITY
        for offset, log_probability in ((1, ADVANCE_LOG_PROBABILITY), (2, SKIP_LOG_PROBABILITY)):
            if phase >= offset and scores[state - offset] + log_probability > scores[state]:
                scores[state] = scores[state - offset] + log_probability
                start_times[state] = start_times[state - offset]
        if phase == 0 and idle_score + ENTER_LOG_PROBABILITY > scores[state]:
            scores[state] = idle_score + ENTER_LOG_PROBABILITY
            start_times[state] = time
    scores += np.minimum(np.maximum(log_likelihoods, MIN_LOG_LIKELIHOOD), MAX_LOG_LIKELIHOOD)
    best_state = int(scores.argmax())
    scores -= scores[best_state]
    return best_state
