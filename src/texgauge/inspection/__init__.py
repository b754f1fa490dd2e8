"""Learn what good surfaces look like, then pass or fail new ones with a reason.

`learn` turns `samples` into a `reference`: it chooses the `framing`, fits a `model` of the
`detectors` in `cross_fit`, and sets the threshold in `conformal`. A check measures one of the
`photos`, and `judge` turns that into a `verdict` with its `defects`. The tuned constants of all
these steps are in `parameters`.
"""
