// Polling that never overlaps itself, outlives failures, and rests while the tab is hidden.

export async function repeat(signal, pauseMs, step, onFailure = () => {}) {
  while (!signal.aborted) {
    try {
      if (!document.hidden) await step();
    } catch (error) {
      if (!signal.aborted) onFailure(error);
    }
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
  }
}
