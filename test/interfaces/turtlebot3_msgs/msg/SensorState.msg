# The fields that a TurtleBot3 sends on the wire.
uint8 BUMPER_FORWARD=1
uint8 BUMPER_BACKWARD=2
std_msgs/Header header
uint8 bumper
float32 cliff
float32 sonar
float32 illumination
uint8 led
uint8 button
bool torque
int32 left_encoder
int32 right_encoder
float32 battery
