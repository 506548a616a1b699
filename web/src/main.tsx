import { createRoot } from "react-dom/client";
import { App } from "./app.tsx";
import "./styles/base.css";
import "./styles/ui.css";
import "./styles/shell.css";
import "./styles/content.css";
import "./styles/runs.css";
import "./styles/run.css";
import "./styles/compare.css";
import "./styles/overview.css";

const root = document.getElementById("app");
if (root) createRoot(root).render(<App />);
