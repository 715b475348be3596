// The address ends in the frame, as `#70`, so that a reload or a link returns to it.

const ADDRESS_DELAY = 400; // in ms: browsers refuse a page that changes its address much more often
let addressTimer = null;
let frameToKeep = 0;

const frameInAddress = () => Number(location.hash.match(/^#(\d+)$/)?.[1] ?? 0);

function keepInAddress(frame) {
  if (isInNotebook) return; // whose frame has no address of its own
  frameToKeep = frame;
  if (addressTimer !== null || frame === frameInAddress()) return;
  history.replaceState(null, "", `#${frame}`);
  addressTimer = setTimeout(() => {
    addressTimer = null;
    keepInAddress(frameToKeep);
  }, ADDRESS_DELAY);
}
