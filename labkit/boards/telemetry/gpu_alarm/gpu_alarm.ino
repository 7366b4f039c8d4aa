// Shows the readings of `labkit monitor --serial PORT --alarm 60` on a 16x2 LCD, and sounds a buzzer.
// Each line looks like "T=61.5 L=63 F=621 A=1". labkit's docs/monitor.md has the protocol and the wiring.

#include <LiquidCrystal.h>

const int BUZZER_PIN = 8;
const unsigned int BUZZER_HERTZ = 2000;
const unsigned long BEEP_MS = 250;
const unsigned long SILENCE_MS = 10000;
const int LCD_COLUMNS = 16;

LiquidCrystal lcd(12, 11, 5, 4, 3, 2);  // RS, E, D4, D5, D6, D7

char line[64];
unsigned int lineLength = 0;
bool lineTooLong = false;
bool hasData = false;
bool alarmOn = false;
bool sounding = false;
unsigned long lastLineAt = 0;

// Pads with spaces, because clearing the display would make it flicker.
void showRow(int row, const char *text) {
  lcd.setCursor(0, row);
  for (int column = 0; column < LCD_COLUMNS; column++) {
    lcd.write(*text ? *text++ : ' ');
  }
}

void showNoData() {
  hasData = false;
  alarmOn = false;
  showRow(0, "No data");
  showRow(1, "labkit monitor?");
}

// The values stay text: the host has already rounded them and decided on the alarm.
void handleLine() {
  char celsius[8], load[8], megahertz[8], state[2];
  if (sscanf(line, "T=%7s L=%7s F=%7s A=%1[01]", celsius, load, megahertz, state) != 4) {
    return;
  }
  hasData = true;
  alarmOn = state[0] == '1';
  lastLineAt = millis();

  char row[32];
  snprintf(row, sizeof row, "GPU %s C%s", celsius, alarmOn ? " HOT!" : "");
  showRow(0, row);
  snprintf(row, sizeof row, "%s%% %s MHz", load, megahertz);
  showRow(1, row);
}

void receive(char character) {
  if (character == '\n') {
    line[lineLength] = '\0';
    if (!lineTooLong) {
      handleLine();
    }
    lineLength = 0;
    lineTooLong = false;
  } else if (lineLength < sizeof line - 1) {
    line[lineLength++] = character;
  } else {
    lineTooLong = true;
  }
}

void setup() {
  Serial.begin(9600);
  lcd.begin(LCD_COLUMNS, 2);
  showNoData();
}

void loop() {
  while (Serial.available() > 0) {
    receive(Serial.read());
  }
  if (hasData && millis() - lastLineAt > SILENCE_MS) {
    showNoData();
  }

  bool shouldSound = alarmOn && (millis() / BEEP_MS) % 2 == 0;
  if (shouldSound && !sounding) {
    tone(BUZZER_PIN, BUZZER_HERTZ);
  } else if (!shouldSound && sounding) {
    noTone(BUZZER_PIN);
  }
  sounding = shouldSound;
}
