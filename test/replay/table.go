package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// table is a CSV file as spreadsheets and people write it.
type table struct {
	rows *csv.Reader
	// columns are in lower case.
	columns []string
}

// row is a line of a table that is not empty.
type row struct {
	line  int
	cells map[string]string
	// decimalPoint is true where commas separate the cells. With other separators, either mark may be the decimal one.
	decimalPoint bool
}

// openTable starts at the first line that names the required columns, and takes the separator from it.
func openTable(file io.Reader, required ...string) (*table, error) {
	content, err := io.ReadAll(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, err
	}
	lines := strings.SplitAfter(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(content)), "\n")
	nearest, fewest := 0, required
	for at, line := range lines {
		for _, separator := range ",;\t" {
			names, _ := cellsOf(splitAt(separator, strings.ToLower(line))) // a title need not be CSV
			missing := slices.DeleteFunc(slices.Clone(required), func(name string) bool { return slices.Contains(names, name) })
			if len(missing) == 0 {
				// Empty lines stand in for those above, so that the reader counts from the top.
				t := &table{rows: splitAt(separator, strings.Repeat("\n", at+1)+strings.Join(lines[at+1:], "")), columns: names}
				return t, t.checkColumns(at + 1)
			}
			if len(missing) < len(fewest) {
				nearest, fewest = at, missing
			}
		}
	}
	return nil, fmt.Errorf("line %d: a row must name the columns, with commas, semicolons or tabs between them, but %.80q has no %q",
		nearest+1, strings.TrimSpace(lines[nearest]), fewest[0])
}

func splitAt(separator rune, text string) *csv.Reader {
	rows := csv.NewReader(strings.NewReader(text))
	rows.Comma, rows.FieldsPerRecord, rows.TrimLeadingSpace = separator, -1, separator != '\t'
	return rows
}

func cellsOf(rows *csv.Reader) ([]string, error) {
	cells, err := rows.Read()
	for i := range cells {
		cells[i] = strings.TrimSpace(cells[i])
	}
	return cells, err
}

func (t *table) checkColumns(line int) error {
	for i, name := range t.columns {
		if name != "" && slices.Contains(t.columns[:i], name) {
			return fmt.Errorf("line %d: the column %q comes twice", line, name)
		}
	}
	return nil
}

// next returns io.EOF after the last row.
func (t *table) next() (row, error) {
	for {
		cells, err := cellsOf(t.rows)
		if err != nil {
			return row{}, err
		}
		if strings.Join(cells, "") == "" {
			continue
		}
		r := row{cells: map[string]string{}, decimalPoint: t.rows.Comma == ','}
		r.line, _ = t.rows.FieldPos(0)
		if len(cells) < len(t.columns) || strings.Join(cells[len(t.columns):], "") != "" {
			return row{}, fmt.Errorf("line %d: it has %d fields, but there are %d columns", r.line, len(cells), len(t.columns))
		}
		for i, name := range t.columns {
			r.cells[name] = cells[i]
		}
		return r, nil
	}
}

var (
	thousandsWithSpaces = regexp.MustCompile(`^[1-9]\d{0,2}([\p{Zs}'’]\d{3})+([.,]\d+)?$`)
	thousandsWithCommas = regexp.MustCompile(`^[1-9]\d{0,2}(,\d{3})+(\.\d+)?$`)
	thousandsOrDecimals = regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}$`)
	separators          = regexp.MustCompile(`[\p{Zs}'’]`)

	errAmbiguous = errors.New("its mark may stand for thousands or for decimals: save the numbers with neither")
)

// number reads a cell in a spreadsheet's formats.
func (r row) number(column string) (float64, error) {
	text := r.cells[column]
	switch {
	case thousandsWithSpaces.MatchString(text):
		text = strings.ReplaceAll(separators.ReplaceAllString(text, ""), ",", ".")
	case r.decimalPoint && thousandsWithCommas.MatchString(text):
		text = strings.ReplaceAll(text, ",", "")
	case !r.decimalPoint && thousandsOrDecimals.MatchString(text):
		return 0, errAmbiguous
	default:
		text = strings.ReplaceAll(text, ",", ".")
	}
	return strconv.ParseFloat(text, 64)
}
