package jsonline

// outline is a line from the client, reduced to the outermost members of its messages. So
// {"params":{"content":"…"},"id":7} becomes {"params":{},"id":7}. That gives the id of a request that is too long to
// hold, wherever in the line the id stands. A client waits for a reply with that id.
type outline struct {
	kept       []byte
	depth      int  // how many objects and arrays are open, apart from a batch's own array
	inString   bool // the last byte was inside a string
	afterSlash bool // the last byte began an escape
}

const longestOutline = 1 << 20

func (o *outline) add(part []byte) {
	for _, b := range part {
		before := o.depth
		switch {
		case o.afterSlash:
			o.afterSlash = false
		case o.inString:
			o.afterSlash = b == '\\'
			o.inString = b != '"'
		case b == '"':
			o.inString = true
		case b == '{' || b == '[' && o.depth > 0:
			o.depth++
		case b == '}' || b == ']' && o.depth > 0:
			o.depth--
		}
		if min(before, o.depth) <= 1 && len(o.kept) < longestOutline {
			o.kept = append(o.kept, b)
		}
	}
}
