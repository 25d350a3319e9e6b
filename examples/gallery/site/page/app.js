// The maintenance desk's pages. They change without a page load, and save through /api.

import * as widgets from "./widgets.js";

const { h } = widgets;
const { useEffect, useState } = React;
const estimator = new Worker(URL.createObjectURL(new Blob(["onmessage = (e) => setTimeout(postMessage, 300, e.data * 40)"])));

async function send(method, path, body) {
  await fetch(`/api/orders${path}`, { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
  dispatchEvent(new Event("saved"));
}

function field(label, control) {
  return h("div", { className: "mb-3", key: label }, h("label", { className: "form-label", htmlFor: control.props.id }, label), control);
}

function NewOrder() {
  const [order, setOrder] = useState({ title: "", site: "North" });
  const bound = (name) => ({ id: name, className: "form-control", value: order[name], onChange: (e) => setOrder({ ...order, [name]: e.target.value }) });
  return h("div", null,
    field("Title", h("input", bound("title"))),
    field("Site", h("select", bound("site"), h("option", null, "North"), h("option", null, "South"))),
    h("button", { className: "btn btn-primary", "data-bs-dismiss": "modal", onClick: () => send("POST", "", order) }, "Create"));
}

function Row({ order }) {
  const [mode, setMode] = useState("");
  const rename = (event) => event.key === "Enter" && send("PATCH", `/${order.id}`, { title: event.target.value }).then(() => setMode(""));
  const remove = (yes) => (yes ? send("DELETE", `/${order.id}`) : setMode(""));
  return h("tr", null,
    h("td", null, mode === "renaming"
      ? h("input", { "aria-label": "New title", defaultValue: order.title, onKeyDown: rename })
      : h("span", { onDoubleClick: () => setMode("renaming"), onContextMenu: (event) => event.preventDefault() ?? setMode("menu") }, order.title),
      mode === "menu" && h("div", { className: "dropdown-menu show" }, h("div", { className: "dropdown-item", onClick: () => setMode("asking") }, "Delete")),
      mode === "asking" && h(widgets.Question, { title: "Delete", text: `Delete order ${order.id}?`, onAnswer: remove })),
    h("td", null, order.site), h("td", null, order.status), h("td", null, h("a", { href: `#/${order.id}/Details` }, "Open")));
}

function Orders({ orders }) {
  const [adding, setAdding] = useState(false);
  return h("div", null,
    h("button", { className: "btn btn-primary", onClick: () => setAdding(true) }, "New order"),
    h("table", { className: "table" }, h("tbody", null, orders.map((order) => h(Row, { key: order.id, order })))),
    adding && h(widgets.Modal, { onHidden: () => setAdding(false) }, h(NewOrder)));
}

function Board({ orders }) {
  return h("div", { className: "row" }, ["Open", "Started", "Done"].map((status) => h("div", { className: "col", key: status },
    h("h2", null, status),
    h(widgets.Lane, { orders: orders.filter((order) => order.status === status), onAdd: (id) => send("PATCH", `/${id}`, { status }) }))));
}

function Order({ order, tab }) {
  const [changes, setChanges] = useState({});
  const [saved, setSaved] = useState(false);
  const shown = { ...order, ...changes };
  const set = (name) => (value) => setChanges((before) => ({ ...before, [name]: value }));
  const bound = (name, more) => ({ id: name, value: shown[name], onChange: set(name), ...more });
  const chip = (name) => h("span", { key: name, className: `badge me-2 bg-${name === shown.priority ? "primary" : "secondary"}`,
    onClick: (event) => event.stopPropagation() ?? set("priority")(name) }, name);
  estimator.onmessage = (event) => set("estimate")(event.data);
  const tabs = {
    Details: () => [
      field("Due", h("input", bound("due", { type: "date", className: "form-control", onChange: (e) => set("due")(e.target.value) }))),
      h("div", { key: "chips", className: "card d-block p-2 mb-3", onClick: () => set("priority")("Normal") }, "Priority ", ["Low", "Normal", "High"].map(chip)),
      h("div", { key: "switch", className: "form-check form-switch mb-3" },
        h("input", { type: "checkbox", className: "form-check-input", checked: Boolean(shown.billable), onChange: (e) => set("billable")(e.target.checked) }),
        h("label", null, "Billable")),
      field("Hours", h("input", { type: "number", className: "form-control", onChange: (e) => estimator.postMessage(e.target.value) })),
      h("p", { key: "estimate" }, `Estimate: ${shown.estimate}`),
    ],
    Crew: () => [
      field("Crew", h(widgets.RemoteSelect, bound("crew", { url: "/api/crews" }))),
      field("Tags", h(widgets.TagSelect, bound("tags", { options: ["Electrical", "Hydraulic", "Safety"] }))),
    ],
    Plan: () => [
      field("Inspection", h(widgets.DatePicker, bound("inspection"))),
      field("Part", h(widgets.Autocomplete, bound("part", { url: "/api/parts" }))),
      field("Progress", h(widgets.Slider, bound("progress"))),
      field("Checklist", h(widgets.Checklist, bound("checklist"))),
    ],
    Report: () => field("Description", h(widgets.RichText, bound("description"))),
    Controller: () => field("Settings", h(widgets.CodeEditor, bound("settings"))),
    Files: () => h(widgets.DropArea, { url: `/api/orders/${order.id}/attachments` }),
  };
  const link = (name) => h("a", { key: name, className: `nav-link ${name === tab && "active"}`, href: `#/${order.id}/${name}` }, name);
  return h("div", null,
    h("h2", null, `${order.title} (${order.site})`),
    h("div", { className: "nav nav-tabs mb-3" }, Object.keys(tabs).map(link)),
    h("div", { key: tab, className: "mb-3" }, tabs[tab]()),
    h("desk-button", { onClick: () => send("PATCH", `/${order.id}`, changes).then(() => setSaved(true)) }, "Save"),
    saved && h("p", { role: "status" }, "Saved."));
}

function App() {
  const [orders, setOrders] = useState();
  const [place, setPlace] = useState(location.hash);
  useEffect(() => {
    const read = () => fetch("/api/orders").then((answer) => answer.json()).then(setOrders);
    addEventListener("hashchange", () => setPlace(location.hash));
    addEventListener("saved", read);
    read();
  }, []);
  const [, page, tab] = place.split("/");
  const order = orders?.find(({ id }) => String(id) === page);
  return h("div", null,
    h("nav", { className: "d-flex gap-3 mb-3" }, h("a", { href: "#/" }, "Orders"), h("a", { href: "#/board" }, "Board"),
      h("div", { className: "tools" }, "Tools", h("ul", { className: "bg-white border p-2 list-unstyled" }, h("li", null, h("a", { href: "/api/export", target: "_blank" }, "Export"))))),
    !orders ? "Loading" : order ? h(Order, { key: page, order, tab }) : h(page === "board" ? Board : Orders, { orders }));
}

ReactDOM.createRoot(document.getElementById("root")).render(h(App));
