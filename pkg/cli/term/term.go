// Package term writes reports for people and for programs. Every text is
// escaped on its way out, so nothing from a cluster can steer a terminal.
package term

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

const (
	// widestProse keeps lines readable on a wide terminal.
	widestProse = 120
	// narrowestProse is what is left for words, however deep their indent.
	narrowestProse = 20
)

// Style is an ANSI rendition.
type Style string

// The styles.
const (
	Plain   Style = ""
	Bold    Style = "1"
	Faint   Style = "2"
	Red     Style = "31"
	Green   Style = "32"
	Yellow  Style = "33"
	Blue    Style = "34"
	Magenta Style = "35"
	Cyan    Style = "36"
)

// Span is text in one style.
type Span struct {
	Style Style
	Text  string
}

// Printer remembers its first failed write, so that callers need not check each.
type Printer struct {
	// Width is 0 off a terminal, where nothing is wrapped or cut.
	Width  int
	Colour bool
	// Wide asks for the details of -o wide.
	Wide bool

	out io.Writer
	err error
}

// New returns a printer that fits the terminal, if out is one, and honours NO_COLOR.
func New(out io.Writer) *Printer {
	p := &Printer{out: out}
	if file, ok := out.(*os.File); ok {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil {
			p.Width, p.Colour = width, os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
		}
	}
	return p
}

// Clear empties a terminal, and reports whether there is one.
func (p *Printer) Clear() bool {
	if p.Width == 0 || os.Getenv("TERM") == "dumb" {
		return false
	}
	_, p.err = io.WriteString(p.out, "\x1b[H\x1b[2J")
	return true
}

// Err returns the first error in writing.
func (p *Printer) Err() error { return p.err }

// Line writes spans as they are, on one line.
func (p *Printer) Line(spans ...Span) {
	var line strings.Builder
	for _, span := range spans {
		if text := Escape(span.Text); p.Colour && span.Style != Plain && text != "" {
			line.WriteString("\x1b[" + string(span.Style) + "m" + text + "\x1b[0m")
		} else {
			line.WriteString(text)
		}
	}
	if p.err == nil {
		_, p.err = fmt.Fprintln(p.out, strings.TrimRight(line.String(), " "))
	}
}

// Paragraph writes text after a lead, and wraps it under its own first word.
func (p *Printer) Paragraph(style Style, text string, lead ...Span) {
	p.hang(Span{style, text}, lead, min(p.Width, widestProse))
}

func (p *Printer) hang(prose Span, lead []Span, width int) {
	indent, lines := widthOf(lead), []string{Escape(prose.Text)}
	if width > 0 && indent+len(lines[0]) > width && strings.TrimSpace(lines[0]) != "" {
		lines = Wrap(lines[0], max(narrowestProse, width-indent))
	}
	for _, line := range lines {
		p.Line(append(slices.Clip(lead), Span{prose.Style, line})...)
		lead = []Span{{Text: strings.Repeat(" ", indent)}}
	}
}

// Wrap breaks text between words. A word longer than a line stays whole.
func Wrap(text string, columns int) []string {
	var lines []string
	for word := range strings.FieldsSeq(text) {
		if last := len(lines) - 1; last >= 0 && utf8.RuneCountInString(lines[last]+word) < columns {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

// Escape spells out control characters, direction marks and invalid bytes as Go would.
func Escape(text string) string {
	var escaped strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsPrint(r) && (r != utf8.RuneError || size > 1) {
			escaped.WriteRune(r)
		} else {
			escaped.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	return escaped.String()
}

func widthOf(spans []Span) int {
	width := 0
	for _, span := range spans {
		width += utf8.RuneCountInString(Escape(span.Text))
	}
	return width
}
