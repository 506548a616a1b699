import { Paperclip } from "lucide-react";
import { createContext, use, useState } from "react";
import { embeddedBlob, isExport } from "../lib/embedded.ts";
import { classes } from "../lib/format.ts";
import { OutsideLink } from "./markdown.tsx";

const STORED_BLOB = /^(?:data:([^;,]*)[^,]*,)?<blob:([0-9a-f]+)>$/;
const INLINE_IMAGE = /^data:image\/(png|jpeg|gif|webp);base64,/;

/** The run whose blobs the content below refers to. */
export const BlobSource = createContext("");

export function isMedia(text: string): boolean {
  return STORED_BLOB.test(text) || INLINE_IMAGE.test(text);
}

/** Shows only media that is on the tape, and loads it when it scrolls into view. */
export function Media({ url, mediaType }: { url: string; mediaType?: string | null }) {
  const run = use(BlobSource);
  const [unreadable, setUnreadable] = useState<string>();
  const [isEnlarged, setEnlarged] = useState(false);
  const [, statedType, hash] = STORED_BLOB.exec(url) ?? [];
  const type = mediaType || statedType;

  if (!isMedia(url)) {
    return (
      <div className="attachment">
        <Paperclip /> {type ?? "File"}
        {!url.startsWith("data:") && <OutsideLink href={url}>{url}</OutsideLink>}
        <span className="soft">not loaded</span>
      </div>
    );
  }

  const source = hash ? blobUrl(run, hash) : url;
  if (unreadable === source || (type && !type.startsWith("image/"))) {
    return (
      <div className="attachment">
        <Paperclip /> {type ?? "Binary data"}
        <a className="link" href={source} download={hash ?? ""}>
          Download
        </a>
      </div>
    );
  }
  return (
    <button
      type="button"
      className={classes("image", isEnlarged && "enlarged")}
      aria-pressed={isEnlarged}
      onClick={() => setEnlarged(!isEnlarged)}
    >
      <img
        loading="lazy"
        decoding="async"
        src={source}
        alt="Recorded attachment"
        onError={() => setUnreadable(source)}
      />
    </button>
  );
}

function blobUrl(run: string, hash: string): string {
  return isExport ? embeddedBlob(hash) : `/api/runs/${run}/blobs/${hash}`;
}
