import react from "@vitejs/plugin-react";
import { defaultClientConditions, defineConfig } from "vite";

export default defineConfig({
  plugins: [react()],
  // The Markdown parser's browser build decodes entities through innerHTML, which our security policy forbids.
  resolve: { conditions: ["worker", ...defaultClientConditions] },
  build: {
    outDir: "../dist/web",
    emptyOutDir: true,
    // One script and one style sheet under fixed names, so that the HTML export can inline them.
    cssCodeSplit: false,
    modulePreload: false,
    chunkSizeWarningLimit: 1000,
    license: { fileName: "licenses.md" },
    rolldownOptions: { output: { entryFileNames: "app.js", assetFileNames: "app[extname]" } },
  },
});
