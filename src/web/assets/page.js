// @ts-check
// Conveniences only: every page works without this file.

// The server asks the question itself if the form comes with this field.
document.addEventListener("submit", (/** @type {SubmitEvent} */ event) => {
  const question = event.target instanceof HTMLFormElement ? event.target.querySelector("[data-confirm]") : null;
  if (!(question instanceof HTMLInputElement)) return;
  if (confirm(question.dataset.confirm)) question.disabled = true;
  else event.preventDefault();
});

document.addEventListener("click", async (/** @type {MouseEvent} */ event) => {
  const button = event.target;
  if (!(button instanceof HTMLElement) || !button.dataset.copy) return;
  const field = document.getElementById(button.dataset.copy);
  if (!(field instanceof HTMLInputElement)) return;
  field.select();
  // Plain HTTP has no clipboard; the text is then left selected.
  if (!navigator.clipboard) return;
  await navigator.clipboard.writeText(field.value);
  button.textContent = button.dataset.copied ?? "";
});

// On a phone a wide table becomes a list, in which each value needs its column's name.
for (const table of document.querySelectorAll("table")) {
  const headings = [...table.querySelectorAll("th")].map((heading) => heading.textContent);
  if (headings.length <= 3 && !table.querySelector("code")) continue;
  table.classList.add("wide");
  for (const cell of table.querySelectorAll("td")) cell.dataset.label = headings[cell.cellIndex] ?? "";
}
