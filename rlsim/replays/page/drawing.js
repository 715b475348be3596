// Elements. Strings enter the page only as text nodes, so a label is never markup.

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

// A copy of a <template>, as `node`, with each of its parts under the name of its class.
function fromTemplate(id) {
  const node = document.getElementById(id).content.firstElementChild.cloneNode(true);
  const parts = [...node.querySelectorAll("[class]")].map((part) => [part.classList[0], part]);
  return { node, ...Object.fromEntries(parts) };
}
