package term

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"sigs.k8s.io/yaml"
)

// Report is an answer that marshals as JSON, and can write itself as text.
type Report interface{ Print(*Printer) }

// Sheet is a report that is also rows under headings, for a spreadsheet.
type Sheet interface{ Rows() [][]string }

// CSV is the format that only a Sheet has.
const CSV Format = "csv"

// ErrNoCSV is for a report that is no Sheet.
var ErrNoCSV = errors.New("-o csv is only for `kubectl muster usage` and `jobs`")

// Format is the value of the flag -o. The zero value is text.
type Format string

// Formats lists the values of the flag.
func Formats() []string { return []string{"json", "yaml", "wide", string(CSV)} }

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

// IsText reports whether the format is for people.
func (f Format) IsText() bool { return f == "" || f == "wide" }

// Separator goes between two reports.
func (f Format) Separator() string {
	if f == "yaml" {
		return "---\n"
	}
	return "\n"
}

// Write writes a report in this format.
func (f Format) Write(out io.Writer, report Report) error {
	if f.IsText() {
		p := New(out)
		p.Wide = f == "wide"
		report.Print(p)
		return p.Err()
	}
	if f == CSV {
		return writeCSV(out, report)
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

func writeCSV(out io.Writer, report Report) error {
	sheet, ok := report.(Sheet)
	if !ok {
		return ErrNoCSV
	}
	rows := sheet.Rows()
	for _, row := range rows {
		for i, cell := range row {
			// A spreadsheet would run such a cell as a formula.
			_, notNumber := strconv.ParseFloat(cell, 64)
			if row[i] = Escape(cell); notNumber != nil && strings.IndexAny(strings.TrimSpace(cell), "=+-@") == 0 {
				row[i] = "'" + row[i]
			}
		}
	}
	return csv.NewWriter(out).WriteAll(rows)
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
