"""Each feature through each interface that offers it, beside the plainest way to do its job."""
