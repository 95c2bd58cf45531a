"""Compact mode: a (6+ε) answer from O(k+H) points per guess.

For each guess γ, a level keeps at most k+1 *attractors* more than 2γ apart, each one's
longest-lived *representative*, and the *orphans* whose attractor is gone. Every live point is
within 4γ of one of those, unless k+1 attractors prove that γ is too small. The ladder adds levels
at both ends as distances call for them. Arrivals are fed 1,024 at a time, so the state does not
depend on how they were fetched.

A query runs farthest-first over all stored points. Half of its radius r is a lower bound too, so
r + 4γ meets 6+ε with guesses a factor 1+ε/4 apart. The levels are the paper's; the ladder's sizing
and the query are ours.
"""
