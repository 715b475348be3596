// In a notebook the page lies in a frame, which it fits to its own height.

const isInNotebook = location.href === "about:srcdoc";

if (isInNotebook && window.frameElement) {
  // The boards' heights cannot follow the window's, now that the window follows them.
  document.documentElement.style.setProperty("--window", "44rem");
  new ResizeObserver(() => {
    const { height } = document.body.getBoundingClientRect();
    const borders = frameElement.offsetHeight - frameElement.clientHeight;
    frameElement.style.boxSizing = "border-box";
    if (height) frameElement.style.height = `${Math.ceil(height) + borders}px`;
  }).observe(document.body);
}
