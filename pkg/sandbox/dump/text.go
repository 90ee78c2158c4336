package dump

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"sigs.k8s.io/yaml"
)

var byteOrderMark = []byte("\uFEFF")

// toUTF8 reads what editors and shells write: UTF-8, or UTF-16 with a byte order mark, with any line ends.
func toUTF8(content []byte) ([]byte, error) {
	if bytes.HasPrefix(content, []byte{0x1f, 0x8b}) || bytes.HasPrefix(content, []byte("PK\x03\x04")) {
		return nil, errors.New("it is compressed: unpack it first")
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), content)
	if err != nil {
		return nil, err
	}
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("it is not text in UTF-8, or in UTF-16 with a byte order mark")
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	// Files that were joined have a mark each.
	return bytes.ReplaceAll(text, append([]byte("\n"), byteOrderMark...), []byte("\n")), nil
}

// documents yields each document of a text as JSON, and stops after an error.
func documents(text []byte) iter.Seq2[json.RawMessage, error] {
	return func(yield func(json.RawMessage, error) bool) {
		for start, chunk := range chunks(text) {
			values, err := decodeChunk(chunk, start)
			for _, value := range values {
				if !yield(value, nil) {
					return
				}
			}
			if err != nil {
				yield(nil, err)
				return
			}
		}
	}
}

// chunks cuts a text at "---", and yields each piece after the number of lines before it. It also
// cuts at a second top-level apiVersion, where one output of kubectl was appended to another.
func chunks(text []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		var start, startLine, offset, number int
		versioned := false
		for line := range bytes.Lines(text) {
			rest, dashes := bytes.CutPrefix(line, []byte("---"))
			separator := dashes && (len(rest) == 0 || bytes.ContainsAny(rest[:1], " \t\n"))
			version := bytes.HasPrefix(line, []byte("apiVersion:"))
			if separator || version && versioned {
				if !yield(startLine, text[start:offset]) {
					return
				}
				start, startLine, versioned = offset, number, false
				if separator {
					start += len("---")
				}
			}
			versioned, offset, number = versioned || version, offset+len(line), number+1
		}
		yield(startLine, text[start:])
	}
}

// decodeChunk reads one YAML document, or any number of JSON values.
func decodeChunk(chunk []byte, linesBefore int) ([]json.RawMessage, error) {
	trimmed := bytes.TrimSpace(chunk)
	if bytes.HasPrefix(trimmed, []byte("%YAML")) && !bytes.Contains(trimmed, []byte("\n")) {
		return nil, nil
	}
	if bytes.HasPrefix(trimmed, []byte("```")) {
		return nil, errors.New("it begins with a Markdown fence: remove the lines of backticks")
	}
	var values []json.RawMessage
	var jsonErr error
	if len(trimmed) > 0 && (trimmed[0] == '{' || trimmed[0] == '[') {
		// What is not JSON from its first value on may be YAML in flow style.
		values, jsonErr = decodeJSON(chunk, linesBefore)
		if jsonErr == nil || len(values) > 0 {
			return values, jsonErr
		}
	}
	value, err := yaml.YAMLToJSONStrict(chunk)
	switch {
	case err != nil && jsonErr != nil && bytes.Contains(trimmed[:min(len(trimmed), 100)], []byte(`":`)):
		return nil, jsonErr
	case err != nil:
		// Once more with the lines before it, so that the error counts from the top of the file.
		_, err = yaml.YAMLToJSONStrict(append(bytes.Repeat([]byte("\n"), linesBefore), chunk...))
		if before, _, found := bytes.Cut(chunk, []byte("\u00a0")); found {
			err = fmt.Errorf("%w; line %d has a no-break space, which YAML does not take for a space", err, linesBefore+1+bytes.Count(before, []byte("\n")))
		}
		return nil, err
	case string(value) == "null":
		return nil, nil
	default:
		return []json.RawMessage{value}, nil
	}
}

func decodeJSON(chunk []byte, linesBefore int) (values []json.RawMessage, err error) {
	for decoder := json.NewDecoder(bytes.NewReader(chunk)); ; {
		var value json.RawMessage
		var syntax *json.SyntaxError
		switch err := decoder.Decode(&value); {
		case errors.Is(err, io.EOF):
			return values, nil
		case errors.As(err, &syntax):
			return values, fmt.Errorf("line %d: %w", linesBefore+1+bytes.Count(chunk[:min(int(syntax.Offset), len(chunk))], []byte("\n")), err)
		case err != nil:
			return values, fmt.Errorf("the JSON is cut short: %w", err)
		}
		values = append(values, value)
	}
}
