import { Component, type ReactNode } from "react";

interface Props {
  fallback(error: unknown): ReactNode;
  children: ReactNode;
}

/** Catches a rendering error, so that one bad value does not blank the page. */
export class Boundary extends Component<Props, { failure?: { error: unknown } }> {
  override state: { failure?: { error: unknown } } = {};

  static getDerivedStateFromError(error: unknown) {
    return { failure: { error } };
  }

  override render() {
    return this.state.failure ? this.props.fallback(this.state.failure.error) : this.props.children;
  }
}
