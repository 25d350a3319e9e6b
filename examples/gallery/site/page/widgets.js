// Third-party widgets as React components, each set up in the way that its own manual shows.

export const h = React.createElement;

const JQUERY = "jquery/jquery.min.js";
const JQUERY_UI = [JQUERY, "jquery-ui/jquery-ui.min.js", "jquery-ui/themes/base/jquery-ui.min.css"];
const loading = {};

function load(file) {
  return (loading[file] ??= new Promise((onload) => {
    const [tag, address] = file.endsWith(".css") ? ["link", { rel: "stylesheet", href: `/lib/${file}` }] : ["script", { src: `/lib/${file}` }];
    document.head.append(Object.assign(document.createElement(tag), address, { onload }));
  }));
}

// A library is fetched when a page first needs it, and is then given the element that `draw` made.
function widget(files, draw, start) {
  return (props) => {
    const ref = React.useRef();
    React.useEffect(() => {
      files.reduce((before, file) => before.then(() => load(file)), Promise.resolve()).then(() => start(ref.current, props));
    }, []);
    return React.useMemo(() => h("div", null, draw(ref, props)), []);
  };
}

const input = (more) => (ref, { id, value }) => h("input", { ref, id, defaultValue: value, className: "form-control", ...more });
const textarea = (ref, { id, value }) => h("textarea", { ref, id, defaultValue: value });
const SELECT2 = [JQUERY, "select2.js/select2.min.js", "select2.js/select2.min.css"];

export const RemoteSelect = widget(
  SELECT2,
  (ref, { id, value }) => h("select", { ref, id }, h("option", null, value)),
  (element, { url, onChange }) => {
    const processResults = (names) => ({ results: names.map((text) => ({ id: text, text })) });
    $(element).select2({ width: "100%", minimumInputLength: 2, ajax: { url, delay: 250, processResults } });
    $(element).on("change", () => onChange(element.value));
  },
);

export const TagSelect = widget(
  SELECT2,
  (ref, { id, options }) => h("select", { ref, id, multiple: true }, options.map((name) => h("option", { key: name }, name))),
  (element, { onChange }) => $(element).select2({ width: "100%" }).on("change", () => onChange($(element).val().join())),
);

export const DatePicker = widget(JQUERY_UI, input({ readOnly: true }), (element, { onChange }) =>
  $(element).datepicker({ dateFormat: "yy-mm-dd", onSelect: onChange }),
);

export const Autocomplete = widget(JQUERY_UI, input(), (element, { url, onChange }) =>
  $(element).autocomplete({ source: url, select: (event, { item }) => onChange(item.value) }),
);

export const Slider = widget(
  JQUERY_UI,
  (ref) => h("div", { ref }),
  (element, { value, onChange }) => $(element).slider({ value, step: 25, change: (event, ui) => onChange(ui.value) }),
);

export const Checklist = widget(
  JQUERY_UI,
  (ref, { value }) => h("ol", { ref, className: "list-group" }, value.split(",").map((text) => h("li", { key: text, className: "list-group-item" }, text))),
  (element, { onChange }) => $(element).sortable({ update: () => onChange([...element.children].map((item) => item.textContent).join()) }),
);

export const Question = widget(
  JQUERY_UI,
  (ref, { text }) => h("p", { ref }, text),
  (element, { title, onAnswer }) => {
    const answer = (yes) => () => $(element).dialog("destroy") && onAnswer(yes);
    $(element).dialog({ title, modal: true, buttons: { Yes: answer(true), No: answer(false) } });
  },
);

export const RichText = widget(["ckeditor/ckeditor.js"], textarea, (element, { onChange }) => {
  const editor = CKEDITOR.replace(element, { versionCheck: false, toolbar: [["Bold", "Italic", "BulletedList"]] });
  editor.on("change", () => onChange(editor.getData().replaceAll("\n", "")));
});

export const CodeEditor = widget(
  ["codemirror/lib/codemirror.js", "codemirror/lib/codemirror.css", "codemirror/mode/javascript/javascript.js", "codemirror/addon/edit/closebrackets.js"],
  textarea,
  (element, { onChange }) =>
    CodeMirror.fromTextArea(element, { lineNumbers: true, autoCloseBrackets: true }).on("change", (editor) => onChange(editor.getValue())),
);

export const DropArea = widget(
  ["libjs-dropzone/dropzone.min.js", "libjs-dropzone/dropzone.css"],
  (ref) => h("div", { ref, className: "dropzone" }),
  (element, { url }) => new Dropzone(element, { url }),
);

export const Lane = widget(
  ["sortable/Sortable.min.js"],
  (ref, { orders }) => h("div", { ref, className: "lane bg-light p-2" },
    orders.map(({ id, title, site }) => h("div", { key: id, "data-id": id, className: "card p-2 mb-2" }, `${title} (${site})`))),
  (element, { onAdd }) => Sortable.create(element, { group: "board", animation: 150, onAdd: ({ item }) => onAdd(item.dataset.id) }),
);

export const Modal = widget(
  ["bootstrap5/js/bootstrap.bundle.min.js"],
  (ref, { children }) => h("div", { ref, className: "modal fade", tabIndex: -1 }, h("div", { className: "modal-dialog" }, h("div", { className: "modal-content p-3" }, children))),
  (element, { onHidden }) => {
    element.addEventListener("hidden.bs.modal", onHidden);
    new bootstrap.Modal(element).show();
  },
);

// A web component, whose words are slotted into its shadow root.
customElements.define("desk-button", class extends HTMLElement {
  constructor() {
    super().attachShadow({ mode: "closed" }).innerHTML = "<button style='font: inherit'><slot></slot></button>";
  }
});
