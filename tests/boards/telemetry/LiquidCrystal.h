// Just enough of an Arduino to run the sketch on a PC. Each line of standard input is a delay in
// milliseconds, a space, and text for the serial port. After each, the display and buzzer are printed.
#include <cstdio>
#include <deque>
#include <iostream>
#include <string>

static std::string display[2] = {std::string(16, '?'), std::string(16, '?')};
static std::deque<char> received;
static unsigned long now = 0;
static bool buzzing = false;

struct LiquidCrystal {
  int column = 0, row = 0;
  LiquidCrystal(int, int, int, int, int, int) {}
  void begin(int, int) {}
  void setCursor(int newColumn, int newRow) { column = newColumn, row = newRow; }
  void write(unsigned char character) { display[row].at(column++) = character; }
};

struct {
  void begin(long) {}
  int available() { return received.size(); }
  int read() {
    char next = received.front();
    received.pop_front();
    return next;
  }
} Serial;

unsigned long millis() { return now; }
void tone(int, unsigned int) { buzzing = true; }
void noTone(int) { buzzing = false; }
void setup();
void loop();

int main() {
  setup();
  unsigned long delay;
  for (std::string text; std::cin >> delay && std::cin.get() && std::getline(std::cin, text);) {
    now += delay;
    received.insert(received.end(), text.begin(), text.end());
    received.push_back('\n');
    loop();
    std::cout << display[0] << '|' << display[1] << '|' << (buzzing ? "buzz" : "quiet") << '\n';
  }
}
