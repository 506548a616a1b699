import { Paperclip } from "lucide-react";
import { createContext, use, useEffect, useRef, useState } from "react";
import { getObjectUrl } from "../lib/api.ts";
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

/** Shows only media that is on the tape. */
export function Media({ url, mediaType }: { url: string; mediaType?: string | null }) {
  const run = use(BlobSource);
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
  if (hash && !isExport) return <ServedMedia key={hash} run={run} hash={hash} type={type} />;
  return <LoadedMedia source={hash ? embeddedBlob(hash) : url} hash={hash} type={type} />;
}

interface MediaProps {
  hash: string | undefined;
  type: string | undefined;
}

/** Fetches a blob when it scrolls into view. */
function ServedMedia({ run, ...media }: MediaProps & { run: string }) {
  const placeholder = useRef<HTMLDivElement>(null);
  const [source, setSource] = useState<string>();
  const [hasFailed, setFailed] = useState(false);
  const path = `/runs/${run}/blobs/${media.hash}`;

  useEffect(() => {
    const closed = new AbortController();
    const observer = new IntersectionObserver((entries) => {
      if (!entries.some(({ isIntersecting }) => isIntersecting)) return;
      observer.disconnect();
      getObjectUrl(path, closed.signal).then(setSource, () => setFailed(!closed.signal.aborted));
    });
    if (placeholder.current) observer.observe(placeholder.current);
    return () => {
      observer.disconnect();
      closed.abort();
    };
  }, [path]);
  useEffect(() => (source ? () => URL.revokeObjectURL(source) : undefined), [source]);

  if (source) return <LoadedMedia source={source} {...media} />;
  return (
    <div ref={placeholder} className={classes("attachment", mayBeImage(media.type) && "awaited-image")}>
      <Paperclip /> {media.type ?? "Binary data"}
      {hasFailed && <span className="soft">could not be loaded</span>}
    </div>
  );
}

function LoadedMedia({ source, hash, type }: MediaProps & { source: string }) {
  const [unreadable, setUnreadable] = useState<string>();
  const [isEnlarged, setEnlarged] = useState(false);

  if (unreadable === source || !mayBeImage(type)) {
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

function mayBeImage(type: string | undefined): boolean {
  return !type || type.startsWith("image/");
}
