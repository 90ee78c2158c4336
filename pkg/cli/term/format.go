package term

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"sigs.k8s.io/yaml"
)

// Report is an answer that marshals as JSON, and can write itself as text.
type Report interface{ Print(*Printer) }

// Format is the value of the flag -o. The zero value is text.
type Format string

// Formats lists the values of the flag.
func Formats() []string { return []string{"json", "yaml", "wide"} }

func (f *Format) String() string { return string(*f) }

// Type implements pflag.Value.
func (*Format) Type() string { return "format" }

// Set implements pflag.Value.
func (f *Format) Set(value string) error {
	value = strings.ToLower(value)
	if value != "" && !slices.Contains(Formats(), value) {
		return fmt.Errorf("must be one of %s", strings.Join(Formats(), ", "))
	}
	*f = Format(value)
	return nil
}

// Write writes a report in this format.
func (f Format) Write(out io.Writer, report Report) error {
	if f == "" || f == "wide" {
		p := New(out)
		p.Wide = f == "wide"
		report.Print(p)
		return p.Err()
	}
	encoded, err := json.MarshalIndent(report, "", "  ")
	if err != nil {
		return err
	}
	encoded = append(escapeJSON(encoded), '\n')
	if f == "yaml" {
		if encoded, err = yaml.JSONToYAML(encoded); err != nil {
			return err
		}
	}
	_, err = out.Write(encoded)
	return err
}

// escapeJSON escapes the unprintable characters that encoding/json lets through. They occur only in strings.
func escapeJSON(encoded []byte) []byte {
	var escaped []byte
	for _, r := range string(encoded) {
		if r == '\n' || unicode.IsPrint(r) || utf16.RuneLen(r) > 1 {
			escaped = append(escaped, string(r)...)
		} else {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		}
	}
	return escaped
}
